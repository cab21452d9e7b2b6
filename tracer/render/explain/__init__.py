"""An error log set beside the model. `report` is the way in."""
