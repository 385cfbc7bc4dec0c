"""Write entries out of a store: as a backup, which can be restored, and as a table or CSV."""
