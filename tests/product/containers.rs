//! The limits of containers.

use crate::sandbox::Sandbox;

/// A chain of containers in which each uses the next `uses` times, and passes it `value`.
fn check_chain(depth: usize, uses: usize, value: &str) -> String {
    let sandbox = Sandbox::new();
    let stages = |next: usize| {
        let stage = |name| format!("  s{name}: {{type: container, file: {next}.yaml, parameters: {{p: '{value}'}}}}\n");
        (0..if next > depth { 0 } else { uses }).map(stage).collect::<String>()
    };
    sandbox.write("job.yaml", format!("parameters: {{p: x}}\nstages:\n{}", stages(1)));
    for level in 1..=depth {
        sandbox.write(
            &format!("{level}.yaml"),
            format!("container: c\nparameters: {{p: }}\nstages:\n{}", stages(level + 1)),
        );
    }
    sandbox.tutti("check job.yaml").stderr
}

#[test]
fn containers_that_would_unfold_too_far_are_refused() {
    assert_eq!(check_chain(16, 1, "x"), "");
    for (stderr, limit) in [
        (check_chain(17, 1, "x"), "at most 16 deep"),
        (check_chain(15, 9, "x"), "may have 2000 stages"),
        (check_chain(15, 1, &"${p}".repeat(50)), "16 MiB"),
    ] {
        assert!(stderr.contains(limit) && stderr.matches("error:").count() == 1, "{stderr}");
    }
}
