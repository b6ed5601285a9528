"""The operator's jobs: doctor, status, backup, restore and a first config."""
