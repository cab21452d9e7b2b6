"""The structure that the browser and the drawings need: edges, groups, weights and edits."""
