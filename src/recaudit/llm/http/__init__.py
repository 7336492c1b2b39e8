"""What a study says of a service: how a call is written, and how its reply is read. Nothing here sends."""
