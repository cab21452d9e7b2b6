"""What is equal in the two models at every size, shown by their structure and with no probe."""
