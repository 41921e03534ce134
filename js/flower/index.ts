// `ontrain/flower`: a session as a node of a Flower server.

// Every other entry has this file. Without it the chunk that all share would split, and the main download would grow.
import {} from "../util/hash.js";

export { joinFederation } from "./join.js";
export type { FederationOptions, LocalFitOptions, NodeStatus, RoundEvent } from "./options.js";
export type { Config, ConfigValue } from "./wire/records.js";
