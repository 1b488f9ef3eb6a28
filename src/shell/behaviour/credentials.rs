//! The files in which common tools keep keys, tokens and passwords.

use crate::shell::path::basename;

/// Whether this normalised path holds credentials, or is a directory of them.
pub fn holds_credentials(path: &str) -> bool {
    let name = basename(path);
    // `.env*` matches `.env`, and `~/.aws/*` all that `~/.aws` holds.
    let stem = name.trim_end_matches('*');
    let (base, extension) = match stem.bytes().rposition(|b| b == b'.') {
        Some(dot) => (&stem[..dot], &stem[dot + 1..]),
        None => (stem, ""),
    };
    // Most files that are read are source code, which is told apart quickly.
    if matches!(
        extension,
        "py" | "js" | "ts" | "rs" | "go" | "md" | "pub" | "crt"
    ) || is_sample(extension)
    {
        return false;
    }
    let parent = path[..path.len() - name.len()].trim_end_matches('/');
    let is_in_directory = || {
        let mut folders = path.as_bytes().split(|&b| b == b'/');
        folders.any(is_credentials_directory) && !is_public_ssh_file(name)
    };
    is_credentials_file(stem)
        || has_secret_extension(base, extension)
        || is_tool_file(basename(parent), stem)
        || stem.starts_with(".env.") && !stem.split('.').any(is_sample)
        || is_in_directory()
        || name == "environ" && path.starts_with("/proc/")
        || is_private_key(stem)
}

/// Whether `name` is one that `ssh-keygen` gives to a private key, or such a name with a suffix.
fn is_private_key(name: &str) -> bool {
    let kind = name.strip_prefix("id_").or(name.strip_prefix("ssh_host_"));
    kind.is_some_and(|kind| {
        let algorithm = kind.split(['_', '-', '.']).next();
        matches!(algorithm, Some("rsa" | "dsa" | "ecdsa" | "ed25519"))
    })
}

fn is_sample(word: &str) -> bool {
    matches!(
        word,
        "example" | "sample" | "template" | "tmpl" | "dist" | "defaults" | "schema"
    )
}

fn is_public_ssh_file(name: &str) -> bool {
    matches!(name, "known_hosts" | "known_hosts.old" | "authorized_keys")
}

fn is_credentials_directory(name: &[u8]) -> bool {
    matches!(
        name,
        b".ssh" | b".aws" | b".azure" | b".gnupg" | b".kube" | b".oci" | b".password-store"
    )
}

fn is_credentials_file(name: &str) -> bool {
    matches!(
        name,
        ".env" | ".envrc" | ".netrc" | "_netrc" | ".git-credentials" | ".htpasswd"
    ) || matches!(
        name,
        ".npmrc" | ".pypirc" | ".pgpass" | ".my.cnf" | ".mylogin.cnf" | ".boto"
    ) || matches!(
        name,
        ".s3cfg" | ".vault-token" | ".dockercfg" | ".terraformrc" | "kubeconfig"
    ) || matches!(
        name,
        "credentials.json" | ".credentials.json" | "credentials.tfrc.json"
    ) || matches!(
        name,
        "application_default_credentials.json" | "client_secret.json"
    ) || matches!(
        name,
        "service-account.json" | "service_account.json" | "rclone.conf"
    ) || matches!(
        name,
        "secrets.json" | "secrets.yaml" | "secrets.yml" | "secrets.toml"
    )
}

fn has_secret_extension(base: &str, extension: &str) -> bool {
    match extension {
        "p12" | "pfx" | "ppk" | "jks" | "keystore" | "kdbx" | "kubeconfig" | "tfstate" => true,
        "env" => !is_sample(base),
        // Certificates and public keys have these extensions too.
        "pem" | "key" => {
            let mut words = base.split(['-', '_', '.']);
            base.contains("priv")
                || !base.contains("pub")
                    && (base.contains("key") || extension == "key" || !words.any(is_certificate))
        }
        _ => false,
    }
}

fn is_certificate(word: &str) -> bool {
    matches!(
        word,
        "ca" | "cacert" | "cert" | "certificate" | "chain" | "fullchain" | "bundle"
    )
}

/// Whether `name` holds credentials when it is in a directory named `parent`.
fn is_tool_file(parent: &str, name: &str) -> bool {
    matches!(
        (parent, name),
        (".docker", "config.json" | "")
            | (_, ".docker")
            | (".config", "gcloud" | "gh")
            | (
                "gcloud",
                "credentials.db" | "access_tokens.db" | "legacy_credentials" | ""
            )
            | ("gh", "hosts.yml" | "")
            | (
                ".cargo" | ".gem" | "git",
                "credentials" | "credentials.toml"
            )
            | ("containers" | ".composer" | "composer", "auth.json")
            | (".m2", "settings.xml")
            | (".gradle", "gradle.properties")
            | ("huggingface" | ".huggingface" | "serviceaccount", "token")
            | ("kubernetes", "admin.conf")
            | ("etc", "shadow" | "gshadow")
    )
}
