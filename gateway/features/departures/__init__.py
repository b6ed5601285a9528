"""What a process lets go of when a tenant is deleted."""
