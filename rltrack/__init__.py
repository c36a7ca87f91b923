"""Git-native provenance for reinforcement learning."""
