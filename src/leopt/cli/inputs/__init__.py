"""What the commands read: the model, scenarios, a saved decision, a history and a road network."""
