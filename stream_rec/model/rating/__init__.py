"""The SVD++ half of the model, which predicts ratings."""
