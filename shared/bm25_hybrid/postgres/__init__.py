"""PostgreSQL with pgvector under either framework. It needs SQLAlchemy, as their stores do."""
