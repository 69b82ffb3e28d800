"""The everyday functions over trees. `freetree` exports them, importing each module when it is first used."""
