# Only the certificates, without their keys.
certificates
