"""What everything needs, and that knows nothing of trees."""
