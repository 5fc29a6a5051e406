"""Server state: clients, their stored and open analyses, and background jobs."""
