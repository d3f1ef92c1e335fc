"""What each command of `roulette` does."""
