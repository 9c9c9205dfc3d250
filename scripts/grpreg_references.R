# Run by grpreg_references.py, in a folder that holds X.csv, groups.csv and a file for each family's y.
library(grpreg)
read <- function(name) as.matrix(read.csv(paste0(name, ".csv"), header = FALSE))
X <- read("X")
groups <- drop(read("groups"))
for (family in c("gaussian", "binomial", "poisson", "cox")) {
  options <- list(X, drop(read(family)), groups, nlambda = 8, lambda.min = 0.05, eps = 1e-12, max.iter = 1e7)
  fit <- if (family == "cox") do.call(grpsurv, options) else do.call(grpreg, c(options, family = family))
  answer <- rbind(fit$lambda, predict(fit, X, type = "link"))
  write.table(format(answer, digits = 12), paste0(family, ".out"), quote = FALSE, row.names = FALSE, col.names = FALSE)
}
