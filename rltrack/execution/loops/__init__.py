"""The recursive training loop: its controller, and how it talks to a trainer."""
