"""Events, the agent interface, the controller and the world protocol."""
