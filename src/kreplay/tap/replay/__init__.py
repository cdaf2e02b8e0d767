"""The tap's replaying side: the process that runs a build against a fixture, on behalf of the controller."""
