use std::error::Error;
use std::path::Path;

/// The files in `recipes/`. A call comes before those that need it, so that a refusal fails its own case, and blocks
/// theirs.
const FAMILIES: &[&str] = &[
    "fixtures",
    "devices",
    "memory",
    "modules",
    "streams",
    "launches",
    "contexts",
    "copies",
    "arrays",
    "textures",
    "managed",
    "pools",
    "mapping",
    "graphs",
    "captures",
    "nodes",
    "updates",
    "green_contexts",
    "linking",
];

fn main() -> Result<(), Box<dyn Error>> {
    const KERNELS: &str = "../../../kernels/api_sweep.cu";
    probe_core::build::embed_with_fatbins(&[KERNELS], KERNELS);

    println!("cargo::rerun-if-changed=recipes");
    assert_eq!(Path::new("recipes").read_dir()?.count(), FAMILIES.len(), "FAMILIES must name every file");
    let mut files = Vec::new();
    for family in FAMILIES {
        files.push(format!("{family}\n{}", std::fs::read_to_string(format!("recipes/{family}.txt"))?));
    }
    let packed = probe_core::packing::pack(files.join("\0").as_bytes());
    Ok(std::fs::write(Path::new(&std::env::var("OUT_DIR")?).join("recipes"), packed)?)
}
