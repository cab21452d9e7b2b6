"""The diff where one side holds weights and no graph: what became of each weight.

- `outcomes`: the entry point, and the verdict.
- `stored`: the weights of one side, and the ways to read each as a matrix.
- `links`: the record of which weights hold the same numbers.
- `matrices`, `vectors`: pair weights by their values, and fit them as the diff fits layers.
- `gates`: the weights of recurrent layers, whose gates each format orders in its own way.
- `norms`: the factors and biases that folding a norm leaves.
- `unexplained`: what is left over, and whether other folding could explain it.
"""
