"""What rltrack runs itself."""
