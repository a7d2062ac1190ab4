"""A history replayed through the fleet, and scored."""
