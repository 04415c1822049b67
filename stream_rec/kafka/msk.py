"""Signing in to Amazon MSK with IAM, by AWS's own signer."""

import logging
from typing import Any

from stream_rec.errors import StreamRecError

log = logging.getLogger(__name__)


def iam_config(region: str) -> dict[str, Any]:
    """librdkafka settings that get a new token before the last one expires."""
    try:
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
    except ImportError:
        raise StreamRecError("kafka_aws_region needs AWS's signer. Install stream-rec with its `msk` extra.") from None

    def sign() -> tuple[str, float]:
        try:
            token, expiry_milliseconds = MSKAuthTokenProvider.generate_auth_token(region)
        except Exception as error:
            # The signer raises AttributeError when AWS's chain of providers finds nothing.
            cause = "no AWS credentials were found" if isinstance(error, AttributeError) else str(error)
            raise StreamRecError(f"Cannot sign in to MSK: {cause}. Check this process's AWS credentials.") from None
        return token, expiry_milliseconds / 1000

    last = sign()  # A client would wait ten seconds for its first token, and then not say why there is none.

    def renew(_options: str) -> tuple[str, float]:
        # An exception here would surface in whichever call polls the client. Given the old token, it soon asks again.
        nonlocal last
        try:
            last = sign()
        except StreamRecError as fault:
            log.warning("%s", fault)
        return last

    return {"security.protocol": "SASL_SSL", "sasl.mechanism": "OAUTHBEARER", "oauth_cb": renew}
