"""Turning a live Gymnasium or Stable-Baselines3 environment into a spec."""
