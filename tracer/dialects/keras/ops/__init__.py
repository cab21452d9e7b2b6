"""The functions that Keras records as layers: keras.ops, and in Keras 2 TensorFlow's own."""
