"""The operations, one module per noun, and the state of the checkout."""
