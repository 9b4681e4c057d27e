"""The store's database: connections, transactions and migrations. Each package owns its queries."""
