"""What images and tables share: inputs with labels, their objectives, and dense models."""
