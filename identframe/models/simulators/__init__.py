"""Models without equations."""
