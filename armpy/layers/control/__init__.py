"""Control flow: branches, loops and sequences, which the runtime drives. Importers add them."""
