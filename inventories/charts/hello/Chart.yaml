apiVersion: v2
name: hello
description: A web page, behind an Ingress and an HTTPRoute
version: 1.0.0
