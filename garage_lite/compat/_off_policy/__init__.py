"""What garage's off-policy algorithms share, on torch and on TensorFlow."""
