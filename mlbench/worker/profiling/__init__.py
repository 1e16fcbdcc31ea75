"""Reading what the frameworks' profilers record, and attributing its time to operators and scopes."""
