"""What a fact is: models, edges, ids and refusals. No I/O."""
