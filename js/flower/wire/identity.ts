// How a node proves who it is: by signing the time.
import { type Bytes, utf8 } from "./bytes.js";

const base64 = (bytes: ArrayLike<number>): string => btoa(String.fromCharCode(...Array.from(bytes)));

function der(tag: number, content: number[]): number[] {
  return [tag, ...(content.length < 128 ? [] : [0x81]), content.length, ...content];
}

function derInteger(bytes: Uint8Array): number[] {
  const digits = [...bytes.subarray(bytes.findIndex((byte) => byte !== 0))];
  return der(0x02, (digits[0] ?? 0) < 128 ? digits : [0, ...digits]);
}

export interface Identity {
  /** As PEM, to the byte as Flower writes it, since it looks a node up by this text. */
  publicKey: Bytes;
  /** The headers that vouch for a call. */
  sign(time: number): Promise<Record<string, string>>;
}

/** Without a key pair, a new identity. */
export async function identityOf(given: CryptoKeyPair | undefined): Promise<Identity> {
  const pair = given ?? (await crypto.subtle.generateKey({ name: "ECDSA", namedCurve: "P-384" }, false, ["sign"]));
  const lines = base64(new Uint8Array(await crypto.subtle.exportKey("spki", pair.publicKey))).replaceAll(
    /.{1,64}/g,
    "$&\n",
  );
  const publicKey = utf8(`-----BEGIN PUBLIC KEY-----\n${lines}-----END PUBLIC KEY-----\n`);
  return {
    publicKey,
    async sign(time) {
      const timestamp = new Date(time).toISOString();
      const algorithm = { name: "ECDSA", hash: "SHA-256" };
      const raw = new Uint8Array(await crypto.subtle.sign(algorithm, pair.privateKey, utf8(timestamp)));
      // WebCrypto gives the two numbers side by side, and Flower wants DER.
      const numbers = [raw.subarray(0, raw.length / 2), raw.subarray(raw.length / 2)].flatMap(derInteger);
      return {
        "flwr-public-key": base64(publicKey),
        "flwr-timestamp": timestamp,
        "flwr-signature": base64(der(0x30, numbers)),
      };
    },
  };
}
