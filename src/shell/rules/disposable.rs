//! Build output and caches, which can be made again.

/// Caches whose names say nothing by themselves.
const CACHES: [&str; 19] = [
    "/var/lib/apt/lists",
    "/.m2/repository",
    "/.cargo/registry",
    "/.cargo/git",
    "/go/pkg",
    "/.conda/pkgs",
    "/.nuget/packages",
    "/miniconda3/pkgs",
    "/anaconda3/pkgs",
    "/opt/conda/pkgs",
    "/pnpm/store",
    "/.cocoapods/repos",
    "/.sbt/boot",
    "/.deno/deps",
    "/.rustup/downloads",
    "/var/lib/dpkg/lock",
    "/var/lib/dpkg/lock*",
    "/var/lib/dpkg/lock-frontend",
    "/var/run",
];

/// Whether the normalised `path` is build output or a cache, or lies in one. Its first `skipped`
/// bytes do not count, since a project may itself lie in a directory named `build`.
pub fn is_disposable(path: &str, skipped: usize) -> bool {
    let holds = |cache: &&str| {
        let after = path.split_once(cache).map(|(_, after)| after);
        after.is_some_and(|after| after.is_empty() || after.starts_with('/'))
    };
    path[skipped..].split('/').any(is_disposable_name) || CACHES.iter().any(holds)
}

#[rustfmt::skip]
fn is_disposable_name(name: &str) -> bool {
    let name = name.trim_end_matches('*');
    let extension = name.rsplit_once('.').unwrap_or_default().1;
    matches!(
        name,
        "build" | "_build" | "dist" | "out" | "target" | "obj" | "_site" | "coverage" | "htmlcov"
            | "node_modules" | "bower_components" | "venv" | "__pycache__" | "DerivedData"
            | "cache" | "caches" | "Cache" | "Caches" | "tmp" | "temp" | "Temp"
            | "site-packages" | "dist-packages" | "virtualenvs" | "Thumbs.db"
    ) || matches!(
        extension,
        "cache" | "ccache" | "npm" | "pnpm-store" | "node-gyp" | "gradle" | "venv" | "tox" | "nox"
            | "next" | "nuxt" | "turbo" | "svelte-kit" | "eggs" | "egg-info" | "coverage"
            | "pyc" | "pyo" | "o" | "class" | "tmp" | "swp" | "pid" | "lock" | "sock" | "DS_Store"
            | "stack-work" | "virtualenvs" | "zcompdump"
    ) || (name.strip_suffix("cache")).is_some_and(|start| start.starts_with('.') || start.ends_with(['-', '_']))
}
