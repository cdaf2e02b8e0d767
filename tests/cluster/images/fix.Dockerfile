# The ledger's next image, with the fix. The worker is never told of it.
FROM localhost/ledger:test
COPY fixes/full/wallets.py /app/lib/
