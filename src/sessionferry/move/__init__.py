"""Moving one task, or a whole folder, without stranding its history."""
