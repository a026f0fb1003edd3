"""A generated world in AppWorld's style: five apps on a phone, and tasks that are checked on their final state."""
