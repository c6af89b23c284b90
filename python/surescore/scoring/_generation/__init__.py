"""Having a local model write: for the tasks that have a grader, and for `rollouts.generate`."""
