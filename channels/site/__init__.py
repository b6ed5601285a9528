"""The chat on a tenant's own website. There is no platform behind it: the host serves its pages."""

SITE = "site"
