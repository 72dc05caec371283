"""Name the root causes in an examination, and plan their repairs. Nothing here touches a host."""
