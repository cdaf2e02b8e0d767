"""boto3 and botocore, for every AWS service, at the point where a client has a valid request and would send it.

In replay botocore still checks the parameters and raises its modelled errors, and boto3's resources, paginators and
transfers work on top unchanged. Signing, retries and the search for credentials do not run.
"""
