"""Work on the database as a whole: retention, backups, new keys, migrations, and history from elsewhere."""
