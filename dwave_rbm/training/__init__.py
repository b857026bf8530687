"""The one training loop, and the parts that a step is made of."""
