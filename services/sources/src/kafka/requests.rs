//! The requests that a consumer without a group needs, each with its reply and the versions of it that are used here.
//!
//! The library pairs them only when the broker's half of the protocol is compiled too.

use std::ops::RangeInclusive;

use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion};

pub(super) trait Request: Encodable + HeaderVersion {
    type Response: Decodable + HeaderVersion;
    const KEY: ApiKey;
    const VERSIONS: RangeInclusive<i16>;
}

macro_rules! requests {
    ($($key:ident: $request:ty => $response:ty, $versions:expr;)*) => {$(
        impl Request for $request {
            type Response = $response;
            const KEY: ApiKey = ApiKey::$key;
            const VERSIONS: RangeInclusive<i16> = $versions;
        }
    )*};
}

requests! {
    // Every broker takes version 0, before it has said what else it takes.
    ApiVersions: ApiVersionsRequest => ApiVersionsResponse, 0..=0;
    SaslHandshake: SaslHandshakeRequest => SaslHandshakeResponse, 1..=1;
    SaslAuthenticate: SaslAuthenticateRequest => SaslAuthenticateResponse, 0..=2;
    // Before version 4, asking about a topic may create it.
    Metadata: MetadataRequest => MetadataResponse, 4..=12;
    ListOffsets: ListOffsetsRequest => ListOffsetsResponse, 2..=7;
    // From version 13, a topic goes by its id, so that one which was created again is never read by mistake.
    Fetch: FetchRequest => FetchResponse, 4..=13;
}
