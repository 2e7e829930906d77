fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=control.proto");
    let descriptors = protox::compile(["control.proto"], ["."])?;
    Ok(tonic_prost_build::configure().bytes(".").compile_fds(descriptors)?)
}
