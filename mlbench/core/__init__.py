"""What every layer of the controller shares: the plan's types, the backends and all the settings."""
