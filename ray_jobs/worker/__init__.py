"""What runs beside the training loop: storing a trial's rows, and its checkpoints."""
