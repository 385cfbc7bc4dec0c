"""Write a record in other tools' formats."""
