"""accelerate and explain, which rewrite jaxprs. Nothing else imports this package."""
